"""The command line. Each command imports what it needs late, so that --help is instant."""
