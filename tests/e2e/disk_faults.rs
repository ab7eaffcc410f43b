//! Kills, full disks and read-only disks leave every file whole.
