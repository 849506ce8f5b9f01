#pragma once

/* Closes `first` and all that are higher. It is for a child of a process that has no threads. */
void descriptors_close_from(int first);
