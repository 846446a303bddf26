"""What closed forms share: plain, dense NumPy that no engine has a hand in."""
