"""DroneFINE's two modules and the methods that it is compared with, for every family."""
