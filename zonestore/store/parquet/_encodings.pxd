cdef enum:
    # The smallest sizes that the format allows, so that one large difference widens few others.
    MINIBLOCK = 32
    MINIBLOCKS = 4
    BLOCK = 128
    # fastparquet silently misreads differences that take more than 28 bits. A page starts with a whole value instead.
    STEPS = 1 << 28
    VARINT_BYTES = 10
