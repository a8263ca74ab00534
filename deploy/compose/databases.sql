-- One database and one role for each service that has a store; neither can connect to the other's.
-- The shell reads the passwords, since psql has no getenv before version 15.
\set gcs_password `printenv BERTH_GCS_DATABASE_PASSWORD`
\set autoscaler_password `printenv BERTH_AUTOSCALER_DATABASE_PASSWORD`

CREATE ROLE gcs LOGIN PASSWORD :'gcs_password';
CREATE DATABASE gcs OWNER gcs;
CREATE ROLE autoscaler LOGIN PASSWORD :'autoscaler_password';
CREATE DATABASE autoscaler OWNER autoscaler;
REVOKE ALL ON DATABASE gcs, autoscaler FROM PUBLIC;
