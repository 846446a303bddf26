"""What the methods that are linear in their weights share: the design, its one QR, and the Gaussian algebra."""
