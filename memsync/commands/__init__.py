"""One module for each public function, or close pair of them. They compose what is below."""
