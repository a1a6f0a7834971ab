"""Anthony Cassandra's `.pomdp` format."""

from shortmem.formats.cassandra.reader import read_cassandra
from shortmem.formats.cassandra.writer import cassandra_lines

__all__ = ["cassandra_lines", "read_cassandra"]
