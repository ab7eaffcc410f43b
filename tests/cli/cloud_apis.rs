//! The APIs of CloudStack, QingCloud and oVirt, against mocks that check authentication.
