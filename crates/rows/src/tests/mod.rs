mod fixture;
mod planted;
mod reading;
mod rewriting;
