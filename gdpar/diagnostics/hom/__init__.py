"""HOM: are there hidden sub-populations with references of their own?"""
