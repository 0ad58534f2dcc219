"""Running a user's function on records: traced once, on whole blocks where that is exact."""
