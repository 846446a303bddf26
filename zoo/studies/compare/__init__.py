"""Which model predicts best?"""
