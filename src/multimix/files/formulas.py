"""What makes a spreadsheet run a cell."""

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = r"[=+\-@\t\r]"
