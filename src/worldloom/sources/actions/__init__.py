"""What each column of a robot's actions means, and the commands that follow from that."""
