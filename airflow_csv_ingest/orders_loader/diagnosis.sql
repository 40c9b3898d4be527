-- Finds the changes that the table refuses, by writing them in runs that shrink at a fault and grow after it.
-- It all runs in the server, and what it writes to the table is undone.
declare
    _todo bigint[] := array (select line from {changes} where line > 0 order by line);
    _failed bigint[];
    _reasons text[];
    _columns text[];
    _at integer;
    _size integer;
    _lines bigint[];
    _message text;
    _detail text;
    _column text;
    _constraint text;
begin
    begin
        set constraints all immediate;
        perform set_config(name, '{scans}', true) from unnest(array['enable_hashjoin', 'enable_mergejoin']) name;
        {delete};
        -- A row may need one further down, as a child needs its parent, so the failed ones get further sweeps.
        for _sweep in 1..{sweeps} loop
            _failed := array[]::bigint[]; _reasons := array[]::text[]; _columns := array[]::text[];
            _at := 1; _size := 1;
            while _at <= cardinality(_todo) and cardinality(_failed) < {most_faults} loop
                _lines := _todo[_at:_at + _size - 1];
                begin
                    {write};
                    _at := _at + _size;
                    _size := least(_size * 2, 16384);
                exception when data_exception or integrity_constraint_violation or with_check_option_violation
                        or program_limit_exceeded or plpgsql_error then
                    if _size = 1 then
                        get stacked diagnostics _message = message_text, _detail = pg_exception_detail,
                            _column = column_name, _constraint = constraint_name;
                        _failed := _failed || _todo[_at];
                        _reasons := _reasons || concat('is refused: ', _message,
                            case when _detail like 'Key %' then ' [' || left(_detail, 200) || ']' end);
                        _columns := _columns || coalesce(nullif(_column, ''), (
                            select string_agg(attname, ', ' order by attnum) from pg_attribute
                            where attrelid = {table} and attnum in (
                                select unnest(conkey) from pg_constraint where conrelid = {table} and conname = _constraint
                                union select unnest(indkey) from pg_index join pg_class on oid = indexrelid
                                where indrelid = {table} and relname = _constraint)));
                        _at := _at + 1;
                    end if;
                    _size := greatest(_size / 4, 1);
                end;
            end loop;
            exit when cardinality(_failed) in (0, cardinality(_todo), {most_faults});
            _todo := _failed;
        end loop;
        raise sqlstate 'CI001';
    exception when sqlstate 'CI001' then
        insert into {faults} (line, column_name, reason) select * from unnest(_failed, _columns, _reasons);
    end;
end
