"""Tables: reading, the frozen column schema, generators and injection."""
