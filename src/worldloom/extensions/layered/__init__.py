"""Our LAM and ACWM, `layered`, which move layers of the first frame. They assume rigid motion."""
