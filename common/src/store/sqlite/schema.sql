-- Records and counters. A counter has no stamp, and its value is a JSON object of its buckets.
CREATE TABLE records (name TEXT PRIMARY KEY, stamp INTEGER NOT NULL, expires INTEGER, value BLOB NOT NULL);
CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;

CREATE TABLE logs (name TEXT NOT NULL, position INTEGER NOT NULL, entry BLOB NOT NULL, PRIMARY KEY (name, position));

CREATE TABLE queues (name TEXT, member TEXT, due INTEGER NOT NULL, PRIMARY KEY (name, member)) WITHOUT ROWID;
CREATE INDEX queues_by_due ON queues (name, due, member);

-- Counting a queue's rows would take as long as the queue is.
CREATE TABLE queue_lengths (name TEXT PRIMARY KEY, length INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER enqueued AFTER INSERT ON queues BEGIN
    INSERT INTO queue_lengths VALUES (new.name, 1) ON CONFLICT DO UPDATE SET length = length + 1;
END;
CREATE TRIGGER dequeued AFTER DELETE ON queues BEGIN
    UPDATE queue_lengths SET length = length - 1 WHERE name = old.name;
    DELETE FROM queue_lengths WHERE name = old.name AND length = 0;
END;

-- An id is the millisecond, shifted left by 20 bits, plus the count. AUTOINCREMENT remembers the highest ever used.
CREATE TABLE trail (id INTEGER PRIMARY KEY AUTOINCREMENT, entry BLOB NOT NULL);
CREATE TABLE tags (tag TEXT, id INTEGER, PRIMARY KEY (tag, id)) WITHOUT ROWID;

-- Each writer's last batch. The outcomes are a JSON array.
CREATE TABLE writers (
    name TEXT PRIMARY KEY, sequence INTEGER NOT NULL, expires INTEGER NOT NULL, outcomes BLOB NOT NULL
) WITHOUT ROWID;
