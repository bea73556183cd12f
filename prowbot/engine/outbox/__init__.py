"""The writes that are owed to GitHub, and the code that sends them."""
