# The PostgreSQL image runs this. Its database has 200 MiB of rows, far more than its own buffers hold, so it lives on the file cache.
set -e
export PATH=/usr/lib/postgresql/15/bin:/bin PGUSER=postgres PGHOST=/data

case $1 in
create) # when the image is built
	initdb --no-sync --locale=C --auth=trust --username=postgres /seed
	postgres --single -D /seed -c fsync=off -c wal_level=minimal -c max_wal_senders=0 -c exit_on_error=on postgres <<-SQL
		create table items as select id, repeat('x', 980) as body from generate_series(1, 180000) as id
		create unique index on items (id)
		vacuum freeze analyze
	SQL
	;;
copy) # in an init container, so that each pod has files of its own, none of which are in the cache
	cp -R /seed /data/db
	chmod 700 /data/db
	sync
	find /data/db -type f -size +1024 -exec /bin/dd if={} iflag=nocache count=0 status=none ';'
	;;
serve) # A session reads the index and the table in, and then looks up 100 random rows a second.
	trap exit TERM
	postgres -D /data/db -k /data -h '' -c shared_buffers=32MB -c max_connections=5 -c jit=off -c autovacuum=off \
		-c max_parallel_workers_per_gather=0 -c fsync=off &
	until pg_isready --quiet; do sleep 1; done
	psql --set=ON_ERROR_STOP=1 <<-'SQL' &
		select count(*) from items where id > 0;
		select count(body) from items;
		select count(body) from items;
		do $$
		declare
			wanted integer;
		begin
			for done in 1..1e9 loop
				wanted := 1 + random() * 179999;
				perform body from items where id = wanted;
				if done % 50 = 0 then
					raise notice 'operations=%', done;
					perform pg_sleep(0.5);
				end if;
			end loop;
		end $$
	SQL
	wait $!
	;;
esac
