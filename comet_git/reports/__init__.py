"""Internal. Results as terminal text, JSON, Markdown, HTML and JUnit."""
