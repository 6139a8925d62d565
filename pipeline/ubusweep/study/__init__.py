"""What a study asks for: its records, its file and the identity of its cells."""
