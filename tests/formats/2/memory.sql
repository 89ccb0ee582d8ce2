BEGIN TRANSACTION;
CREATE TABLE facts (
                id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, slot TEXT NOT NULL, value TEXT NOT NULL,
                confidence REAL NOT NULL, is_constraint INTEGER NOT NULL, time REAL NOT NULL,
                conversation TEXT NOT NULL, turn INTEGER NOT NULL, user TEXT NOT NULL, run TEXT NOT NULL);
INSERT INTO "facts" VALUES(1,'I''m allergic to nuts.','allergy','nuts',0.98,1,1.79890648520221567161e+09,'chat',1,'[null, "ann"]','1c9e575fe1ad889a');
CREATE INDEX facts_by_user ON facts (user);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('facts',1);
COMMIT;
PRAGMA user_version = 1;
