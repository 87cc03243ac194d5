"""From a request to stored runs. Read `race`, and then `execute`."""
