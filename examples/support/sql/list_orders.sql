\set ON_ERROR_STOP on
SELECT coalesce(json_agg(listed), '[]')
FROM (
  SELECT id AS "order", item, orders.cents, coalesce(refunds.cents, 0) AS refunded_cents
  FROM orders LEFT JOIN refunds ON order_id = id
  WHERE customer = :'customer'
  ORDER BY id
) AS listed;
