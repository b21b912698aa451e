"""The reader of workbooks: XLSX, XLSM, XLSB, XLS and ODS."""
