# Airflow and corpusops in one image, for every Airflow service of docker-compose.yaml.
FROM python:3.11.14-slim-bookworm

# The dependencies come first, so that a change to corpusops does not install them again.
WORKDIR /usr/src/corpusops
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir -c constraints.txt uv \
    && uv pip install --system --no-cache --compile-bytecode -c constraints.txt \
        -r pyproject.toml --extra celery --extra s3 --extra sentencepiece \
        apache-airflow-providers-fab
COPY README.md LICENSE ./
COPY corpusops corpusops
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

# A container runs under the id of whoever owns the mounted folders, which the image cannot know.
# So anyone may write here, and USER gives Airflow a name for an id that has none.
RUN install -d -m 1777 /opt/airflow /var/log/airflow /var/cache/huggingface
ENV USER=airflow
ENV HOME=/opt/airflow
ENV AIRFLOW_HOME=/opt/airflow
ENV HF_HOME=/var/cache/huggingface
ENV AIRFLOW__CORE__DAGS_FOLDER=/opt/project/dags
ENV AIRFLOW__CORE__PLUGINS_FOLDER=/opt/project/plugins
ENV AIRFLOW__LOGGING__BASE_LOG_FOLDER=/var/log/airflow
WORKDIR /opt/project
USER 50000
