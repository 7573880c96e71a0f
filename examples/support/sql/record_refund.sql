\set ON_ERROR_STOP on
INSERT INTO refunds VALUES (:'order', :'cents') ON CONFLICT (order_id) DO UPDATE SET cents = excluded.cents;
