"""The five studies: validate, check, calibrate, compare and race."""
