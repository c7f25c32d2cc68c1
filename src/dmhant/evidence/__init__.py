"""What a memory and its friendship graph say about each candidate: the inputs of the default model."""
