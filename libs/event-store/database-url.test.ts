import { expect, it } from 'vitest';
import { routesOf } from './database-url.js';

const serversOf = (url: string) => routesOf({ url }).map(([route]) => `${route.host} ${route.port}`);

it.each([
  ['postgres://a/db', ['a 5432']],
  ['postgresql://u:p@a:1,b,[::1]:3/db', ['a 1', 'b 5432', '::1 3']],
  ['postgres:///db?host=a,b&port=7', ['a 7', 'b 7']],
  ['postgres://u@/db?host=a,b&port=7,8', ['a 7', 'b 8']],
  ['postgres://%2Fsome%2Ffolder/db', ['/some/folder 5432']],
])('finds the servers of %s', (url, servers) => {
  expect(serversOf(url)).toEqual(servers);
});

it.each([
  ['postgres://u:a,b%2F@c:d#@h1,h2/db', { user: 'u', password: 'a,b/@c:d#', database: 'db' }],
  ['postgres://h?user=u&password=a+b%26&dbname=db', { user: 'u', password: 'a+b&', database: 'db' }],
  [
    'postgres://h/db?options=-c%20a%3Db&connect_timeout=2',
    { options: '-c a=b', connectionTimeoutMillis: 2000 },
  ],
  ['postgres://h/db?ssl=true', { ssl: { rejectUnauthorized: true } }],
  ['postgres://%2Ffolder/db?sslmode=verify-full', { ssl: false }],
])('reads %s', (url, route) => {
  expect(routesOf({ url })[0][0]).toMatchObject(route);
});

it.each([
  ['h/db?sslmod=verify-full', 'sslmod is not supported; did you mean "sslmode"?'],
  ['h/db?sslmode=verify', 'sslmode: Berth cannot work with "verify"'],
  ['h/db?target_session_attrs=standby', 'use one of any, read-write, primary'],
  ['h/db?channel_binding=require', 'channel_binding: Berth cannot work with "require"'],
  ['h/db?sslmode=require&sslrootcert=system', 'needs sslmode=verify-full'],
  ['h/db?sslmode=prefer&sslnegotiation=direct', 'needs sslmode=require'],
  ['h/db?sslrootcert=/absent', 'sslrootcert: ENOENT'],
  ['h/db?connect_timeout=soon', 'connect_timeout: must be'],
  ['a,b,c/db?port=1,2', 'one for each of the 3 hosts'],
  ['a:70000/db', 'port: must be'],
  ['hidden/x@h/db', 'write / as %2F'],
  ['x?hidden@h/db', 'write ? as %3F'],
])('refuses %s, and shows no password', (rest, cause) => {
  const read = () => routesOf({ url: `postgres://u:${rest.includes('@') ? '' : 'hidden@'}${rest}` });
  expect(read).toThrow(cause);
  expect(read).not.toThrow('hidden');
});
