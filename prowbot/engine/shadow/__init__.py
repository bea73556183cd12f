"""Shadow mode, in which the bot decides but writes nothing, and dry runs of single comments."""
