"""The commands. Each takes its flags from a function in `api/`, calls the library, and prints the result."""
