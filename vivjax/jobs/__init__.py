"""What the commands do, from files to tables and reports. `vivjax` exports one function from here for each."""
