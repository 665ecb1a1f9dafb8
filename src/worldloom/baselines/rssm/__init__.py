"""The recurrent state-space model of PlaNet and Dreamer, with which PRM is compared."""
