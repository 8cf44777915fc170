"""Makes observations from panoramic pictures, with no simulator."""
