//! What holds for any text from a cloud, and any order of answers.
