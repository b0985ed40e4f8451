"""Reading text: tokens, topics, paragraph vectors and emotion."""
