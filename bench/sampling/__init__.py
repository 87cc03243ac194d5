"""What a method is, what it yields, and how it is found."""
