//! A virtual GPU that runs PTX under memory, definedness, race and barrier checks.
