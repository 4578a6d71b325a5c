"""The controller: the os-ken app and the logic behind it."""
