"""What a method is, and the few types that every method shares."""
