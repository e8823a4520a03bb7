"""The public functions. Each declares its options, and imports the code that does the work only when it is called."""
