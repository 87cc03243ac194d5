"""What a method is, what it is asked for, and what it must give back."""
