"""The default topic model: a sticky hidden Markov model of whole image frames. docs/methods.md defines it."""
