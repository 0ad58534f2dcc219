"""Files of records: finding them, describing them, reading them and writing them."""
