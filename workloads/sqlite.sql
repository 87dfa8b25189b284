-- A small shop. Inserting anything but true into `checks` fails the run.
CREATE TABLE checks (holds NOT NULL CHECK (holds));

PRAGMA foreign_keys = ON;
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT UNIQUE, city TEXT);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer INTEGER REFERENCES customers ON DELETE CASCADE,
  cents INTEGER,
  note TEXT
);
CREATE INDEX orders_by_customer ON orders (customer);

BEGIN;
WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < 100)
INSERT INTO customers
SELECT n, printf('customer %03d', n * 37 % 101), 'city ' || (n % 5) FROM series;
WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < 600)
INSERT INTO orders SELECT n, n * 7 % 100 + 1, n * 389 % 601, hex(n * n) FROM series;
COMMIT;
CREATE INDEX orders_by_note ON orders (note);

-- 601 is prime, so the amounts are a permutation of 1 to 600.
INSERT INTO checks SELECT sum(cents) = 600 * 601 / 2 AND count(DISTINCT cents) = 600 FROM orders;

SELECT city, count(*), sum(cents), round(avg(cents), 2), max(name)
FROM orders JOIN customers ON customers.id = customer
GROUP BY city ORDER BY sum(cents) DESC, city;

SELECT 'sorted', digest(group_concat(id))
FROM (SELECT id FROM orders ORDER BY cents % 10, note DESC);

SELECT name, total, rank() OVER (ORDER BY total DESC)
FROM (SELECT name, (SELECT sum(cents) FROM orders WHERE customer = customers.id) AS total
      FROM customers)
ORDER BY total DESC, name LIMIT 3;

INSERT INTO checks SELECT
  (SELECT count(*) FROM orders INDEXED BY orders_by_note WHERE note >= '32' AND note < '33') =
  (SELECT count(*) FROM orders NOT INDEXED WHERE note LIKE '32%');

BEGIN;
UPDATE orders SET cents = 0, note = note || ' void' WHERE id % 3 = 0;
SAVEPOINT purge;
DELETE FROM customers WHERE city = 'city 0';
INSERT INTO checks SELECT count(*) = 480 FROM orders;
ROLLBACK TO purge;
INSERT INTO checks SELECT count(*) = 600 AND sum(cents = 0) = 200 FROM orders;
ROLLBACK;
INSERT INTO checks SELECT sum(cents) = 600 * 601 / 2 FROM orders;

DELETE FROM orders WHERE cents < 100;
SELECT 'kept', count(*), digest(group_concat(note)), date('2000-01-01', count(*) || ' days')
FROM orders;

INSERT INTO checks SELECT integrity_check = 'ok' FROM pragma_integrity_check;
