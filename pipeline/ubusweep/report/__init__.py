"""What commands and pages show of a store."""
