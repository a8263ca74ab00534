import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import SwaggerParser from '@apidevtools/swagger-parser';
import { DiagnosticSeverity, fromFile, Parser } from '@asyncapi/parser';
import { expect, it } from 'vitest';

const path = (file) => resolve(import.meta.dirname, '..', file);

it('has no stale generated file', () => {
  const check = spawnSync(process.execPath, [path('dist/tools/generate/main.js'), '--check'], {
    encoding: 'utf8',
  });
  expect(check.stderr).toBe('');
  expect(check.status).toBe(0);
});

it('describes HTTP in valid OpenAPI', async () => {
  const api = await SwaggerParser.validate(path('api/openapi.json'), { resolve: { http: false } });
  const { schema } = api.paths['/v1/commands/job.submit'].post.requestBody.content['application/json'];
  expect(schema.properties).toHaveProperty('gpuModel');
});

it('describes the bus in valid AsyncAPI', async () => {
  const { document, diagnostics } = await fromFile(new Parser(), path('api/asyncapi.json')).parse();
  expect(diagnostics.filter(({ severity }) => severity <= DiagnosticSeverity.Warning)).toEqual([]);
  expect(document.channels().get('attempt.ended').address()).toBe('berth.v1.events.attempt.ended.{scope}');
});
