"""CLOS: are the extreme individuals the tail of the same population?"""
