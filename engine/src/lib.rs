//! Agendas, energy, planning and the reservation life cycle, with no I/O and no clock.
