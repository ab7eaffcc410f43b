//! Every way in which a source or an API can misbehave.
