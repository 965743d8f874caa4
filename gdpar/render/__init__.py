"""Records turned into text, Markdown, HTML and plots."""
